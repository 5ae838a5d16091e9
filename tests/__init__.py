"""The tests of tvmkern."""

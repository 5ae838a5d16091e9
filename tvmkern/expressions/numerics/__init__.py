"""Mathematical functions from arithmetic alone, so that they vectorise and need no library.

They take float32 or float64 and never use a wider float. Each is right whether or not the target
fuses a product and a sum: wherever a rounding error would matter, the product is exact.
"""

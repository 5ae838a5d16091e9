# Sourced by the launchers, with $root and $extra set. Installs this checkout with that extra into
# the active virtual environment, or else into .venv, and sets $python to its interpreter.

environment=${VIRTUAL_ENV:-$root/.venv}
python=$environment/bin/python

if ! "$python" -m pip --version >/dev/null 2>&1; then
    if [ -n "${VIRTUAL_ENV:-}" ]; then
        "$python" -m ensurepip >&2
    else
        "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || {
            echo "tvmkern needs Python 3.11 or later; set PYTHON to one" >&2
            exit 1
        }
        "${PYTHON:-python3}" -m venv "$environment"
    fi
fi

# Later runs need no network, until the checkout moves or its requirements change.
stamp=$environment/.tvmkern-$extra
wanted="$root $(cksum <"$root/pyproject.toml")"
if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    echo "Installing tvmkern[$extra] into $environment" >&2
    "$python" -m pip install --quiet --disable-pip-version-check --editable "${root}[$extra]"
    echo "$wanted" >"$stamp"
fi

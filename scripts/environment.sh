# Sourced by the launchers, with $root and $extra set. Installs this checkout with that extra into
# the active virtual environment, or else into .venv, and sets $python to its interpreter.

environment=${VIRTUAL_ENV:-$root/.venv}
python=$environment/bin/python
if [ -x "$python" ]; then installer=$python; else installer=${PYTHON:-python3}; fi
"$installer" "$root/scripts/environment.py" "$environment" "$extra"

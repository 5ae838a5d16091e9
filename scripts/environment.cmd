@echo off
rem Called by the launchers, with an extra. Installs this checkout with that extra into the active
rem virtual environment, or else into .venv, and sets tvmkern_python to its interpreter.

set "tvmkern_environment=%~dp0..\.venv"
if defined VIRTUAL_ENV set "tvmkern_environment=%VIRTUAL_ENV%"
set "tvmkern_python=%tvmkern_environment%\Scripts\python.exe"

rem Python's own installer puts only py on PATH; conda's, only python.
set "tvmkern_installer=python"
if exist "%SystemRoot%\py.exe" set "tvmkern_installer=py"
if exist "%LocalAppData%\Programs\Python\Launcher\py.exe" set "tvmkern_installer=py"
if defined PYTHON set "tvmkern_installer=%PYTHON%"
if exist "%tvmkern_python%" set "tvmkern_installer=%tvmkern_python%"
"%tvmkern_installer%" "%~dp0environment.py" "%tvmkern_environment%" %1
exit /b %errorlevel%

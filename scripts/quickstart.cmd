@echo off
rem Set up, then preprocess some spectra: scripts\quickstart.cmd [SPECTRA.npy]
setlocal
call "%~dp0environment.cmd" quickstart
if not %errorlevel%==0 exit /b 1
"%tvmkern_python%" "%~dp0quickstart.py" %*
exit /b %errorlevel%

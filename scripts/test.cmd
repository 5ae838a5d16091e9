@echo off
rem Set up, then run the tests: scripts\test.cmd [pytest arguments]
setlocal
call "%~dp0environment.cmd" test
if not %errorlevel%==0 exit /b 1
cd /d "%~dp0.."
"%tvmkern_python%" -m pytest --numprocesses=auto --maxprocesses=8 %*
exit /b %errorlevel%

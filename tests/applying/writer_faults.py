"""Making the writer of `apply` die, fail or wait at a chosen step."""

HOOK = """
import errno, os, signal, sys, tempfile, time

step, fault = os.environ["FAULT"].split()
left = int(step)

def hook(event, arguments):
    global left
    is_git = event == "subprocess.Popen" and {"update-index", "update-ref"} & set(arguments[1])
    if is_git or event in ("os.rename", "os.remove"):
        left -= 1
        if left == 0 and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if left == 0 and fault == "full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if left == 0 and fault == "wait":
            with open(".okstra/writer.pid", "w") as file:
                print(os.getpid(), file=file)
            while not os.path.exists(".okstra/writer.go"):
                time.sleep(0.02)

if "okstra.applying.transaction" in sys.orig_argv:
    tempfile.gettempdir()  # This removes a file, which is no step of the writer.
    sys.addaudithook(hook)
"""


def fault(project, step, kind):
    """Variables that make the writer meet a fault just before the nth thing that it changes."""
    (project.home / "sitecustomize.py").write_text(HOOK)
    return {"PYTHONPATH": str(project.home), "FAULT": f"{step} {kind}"}

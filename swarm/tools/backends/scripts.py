"""Shell scripts that do a part of the keeper's work inside a sandbox or a container, where it cannot look."""

from swarm.tools.keeper import MARK, STRAYS

# A new process is a stray unless it has another command's mark. One that was just killed gets a moment to go.
_REPORT_STRAYS = f"""exec 2>/dev/null
before=$(echo /proc/[0-9]*)
(exec "$@" 2>&1)
status=$?
strays() {{
  for p in /proc/[0-9]*; do
    case " $before " in *" $p "*) continue; esac
    grep -q '^State:.Z' $p/status && continue
    if grep -qF "{MARK}=${MARK}" $p/environ || ! grep -q {MARK}= $p/environ; then return 0; fi
  done
  return 1
}}
strays && sleep 0.1 && strays && printf '{STRAYS}'
exit $status"""

# Kills each process that has the mark $0, and the group that it leads. Fails if it cannot make sure.
KILL_MARKED = f"""for attempt in 1 2 3 4 5 6 7 8 9; do
  marked=$(grep -lsF "{MARK}=$0" /proc/[0-9]*/environ)
  [ $? -gt 2 ] && exit 1
  [ "$marked" ] || exit 0
  for p in $marked; do p=${{p#/proc/}}; kill -9 -${{p%/*}}; kill -9 ${{p%/*}}; done
  sleep 0.05
done
exit 1"""


def reporting_strays(command: list[str]) -> list[str]:
    return ["/bin/sh", "-c", _REPORT_STRAYS, "swarm", *command]

//go:build unix

package launch

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// An error from these only says that the group has gone.

func terminateGroup(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGTERM) }
func killGroup(leader *os.Process)      { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }

// watchdog waits for the end of its input, and then does what Stop would: $1 is the group, and $2 its seconds of grace.
// It leaves as soon as the group has gone, since the number may then become another's.
const watchdog = `read -r _
kill -TERM "-$1" || exit
left=$2
while [ "$left" -gt 0 ]; do sleep 1; kill -0 "-$1" || exit; left=$((left - 1)); done
kill -KILL "-$1"`

// watchGroup has the group ended even if this program is killed outright, until release is called.
//
// The system closes our end of a pipe however we end. At the other end is a shell in a group of its own, and not a copy
// of this program, so that whatever kills us by name or by group leaves it to do its work.
func watchGroup(leader *os.Process) (release func(), err error) {
	group, seconds := strconv.Itoa(leader.Pid), strconv.Itoa(int(grace.Seconds()))
	cmd := exec.Command("/bin/sh", "-c", watchdog, "watchdog", group, seconds)
	cmd.SysProcAttr = ownGroup()
	_, err = cmd.StdinPipe()
	if err == nil { // cmd keeps it open until Wait
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait() // it only says that it was killed
	}, nil
}

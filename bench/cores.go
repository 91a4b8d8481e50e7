//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

const clientCore, serverCore = "0", "1"

func pinned(args ...string) *exec.Cmd {
	cmd := exec.Command("taskset", append([]string{"-c", clientCore}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd
}

// busy runs loops on the client's core until the returned function is called.
func busy(loops int) (stop func()) {
	var cmds []*exec.Cmd
	for range loops {
		cmd := pinned("sh", "-c", "while :; do :; done")
		check(cmd.Start())
		cmds = append(cmds, cmd)
	}
	return func() {
		for _, cmd := range cmds {
			_ = cmd.Process.Kill()
			_ = cmd.Wait()
		}
	}
}

// watchSteal returns a function that gives the percentage of time since in which the cores wanted to run and could not.
func watchSteal() func() float64 {
	read := func() (stolen, all float64) {
		var t [8]float64
		must(fmt.Sscanf(string(must(os.ReadFile("/proc/stat"))), "cpu %f %f %f %f %f %f %f %f",
			&t[0], &t[1], &t[2], &t[3], &t[4], &t[5], &t[6], &t[7]))
		for _, ticks := range t {
			all += ticks
		}
		return t[7], all
	}
	stolenBefore, allBefore := read()
	return func() float64 {
		stolen, all := read()
		return 100 * (stolen - stolenBefore) / (all - allBefore)
	}
}

package testrig

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// Ports come from below the kernel's ephemeral range, so that no outgoing
// connection takes one while its server is down. To reserve port p against other
// tests, in this process or another, the rig listens on p+portCount as a lock.
const (
	firstPort = 12000
	portCount = 9000
)

// Port reserves a free loopback port until the test ends.
func Port(t T) int {
	t.Helper()
	port, release, err := reservePort()
	must(t, err)
	t.Cleanup(release)
	return port
}

// Addr is the loopback address of a port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func reservePort() (port int, release func(), err error) {
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		lock, err := net.Listen("tcp", Addr(port+portCount))
		if err != nil {
			continue
		}
		release := func() { _ = lock.Close() }
		if isFree(port) {
			return port, release, nil
		}
		release()
	}
	return 0, nil, errors.New("no free loopback port")
}

// isFree reports whether a server could listen on the port now.
func isFree(port int) bool {
	// A child forked while the probe listens would inherit the socket, and so keep
	// the port taken until it calls exec.
	forking.RLock()
	defer forking.RUnlock()
	probe, err := net.Listen("tcp", Addr(port))
	return err == nil && probe.Close() == nil
}

#!/bin/sh
### BEGIN INIT INFO
# Provides:          edgespool
# Required-Start:    $local_fs
# Required-Stop:     $local_fs
# Default-Start:     2 3 4 5
# Default-Stop:      0 1 6
# Short-Description: edgespool store-and-forward agent
### END INIT INFO
PATH=$PATH:/usr/sbin:/sbin
program=/usr/bin/edgespool
pidfile=/var/run/edgespool.pid

# After a power cut the file may name any process.
running() {
	pid=$(cat $pidfile 2>/dev/null) && tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline" | grep -q 'edgespool supervise'
}

case $1 in
start)
	running && exit
	$program service prepare &&
		start-stop-daemon -S -b -m -p $pidfile -c edgespool -x /etc/init.d/edgespool -- supervise
	;;
supervise)
	# SysV init restarts nothing by itself.
	trap 'kill $agent; wait; exit' TERM
	while :; do
		$program service run &
		agent=$!
		wait $agent
		agent=
		sleep 1
	done
	;;
stop)
	running && kill "$pid"
	for _ in $(seq 15); do
		running || exec rm -f $pidfile
		sleep 1
	done
	echo "edgespool has not stopped" >&2
	exit 1
	;;
restart | force-reload)
	"$0" stop && "$0" start
	;;
status)
	running && exec echo Running
	echo Stopped
	exit 3
	;;
*)
	echo "usage: $0 start|stop|restart|status" >&2
	exit 2
	;;
esac

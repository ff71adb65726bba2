#!/sbin/openrc-run
description="edgespool store-and-forward agent"
supervisor=supervise-daemon
command=/usr/bin/edgespool
command_args="service run"
command_user=edgespool:edgespool
respawn_delay=1
respawn_max=0
retry=TERM/15/KILL/5

depend() {
	use localmount
}

start_pre() {
	"$command" service prepare
}

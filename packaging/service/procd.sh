#!/bin/sh /etc/rc.common
USE_PROCD=1
START=50
STOP=02

start_service() {
	/usr/bin/edgespool service prepare || return
	procd_open_instance
	procd_set_param command /usr/bin/edgespool service run
	procd_set_param user edgespool
	# After a second, however often it has failed.
	procd_set_param respawn 3600 1 0
	procd_set_param term_timeout 15
	procd_close_instance
}

#!/bin/sh
set -e
/usr/bin/edgespool service prepare

if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
# dpkg passes "configure" and any earlier version; rpm, the number of versions now installed.
if [ "$1" = 1 ] || { [ "$1" = configure ] && [ -z "$2" ]; }; then
	action=start
	if command -v systemctl >/dev/null; then systemctl --quiet enable edgespool.service || true; fi
else
	# An upgrade leaves a stopped service stopped.
	action=try-restart
fi
if [ -d /run/systemd/system ]; then
	systemctl $action edgespool.service || echo "edgespool did not start; see journalctl -u edgespool" >&2
fi
if [ -e /usr/local/bin/edgespool ]; then
	echo "/usr/local/bin/edgespool hides this package. Run edgespool service uninstall, delete that file, and run systemctl enable --now edgespool" >&2
fi
if [ ! -e /etc/edgespool/edgespool.yaml ]; then
	echo "Next: sudo edgespool init, and then sudo edgespool service start"
fi

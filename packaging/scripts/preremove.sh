#!/bin/sh
set -e
# Not on an upgrade. dpkg says "remove", and rpm counts the versions that will be left.
case $1 in remove | 0) ;; *) exit 0 ;; esac

if [ -d /run/systemd/system ]; then
	systemctl stop edgespool.service
elif [ -x /etc/init.d/edgespool ]; then
	/usr/bin/edgespool service uninstall
fi
if command -v systemctl >/dev/null; then systemctl --quiet disable edgespool.service || true; fi
echo "The configuration in /etc/edgespool and any undelivered data in /var/lib/edgespool are kept."

#!/bin/sh
# Makes the service's user and folders, or repairs them. Arguments: the folders for configuration, state and logs.
set -e
PATH=$PATH:/usr/sbin:/sbin
config=$1 state=$2 logs=$3

if id edgespool >/dev/null 2>&1; then
	:
elif command -v useradd >/dev/null; then
	grep -q '^edgespool:' /etc/group || groupadd --system edgespool
	useradd --system --gid edgespool --home-dir "$state" --no-create-home --shell /bin/false edgespool
elif command -v adduser >/dev/null; then # BusyBox
	grep -q '^edgespool:' /etc/group || addgroup -S edgespool
	adduser -S -D -H -G edgespool -h "$state" -s /bin/false edgespool
else # OpenWrt
	sh -c '. /lib/functions.sh && user_add edgespool "" "$(group_add_next edgespool)" edgespool "$0"' "$state"
fi

umask 022
mkdir -p "$config" "$state" "$logs"
# The service reads its configuration and cannot change it. New files there inherit the group.
chown root:edgespool "$config"
chmod 2750 "$config"
[ -e "$config/edgespool.env" ] || echo '# Values for ${NAME} in edgespool.yaml, one NAME=value a line.' >"$config/edgespool.env"
for file in "$config/edgespool.yaml" "$config/edgespool.env"; do
	if [ -f "$file" ] && [ ! -L "$file" ]; then
		chown root:edgespool "$file"
		chmod 640 "$file"
	fi
done
chown edgespool:edgespool "$state" "$logs"
chmod 700 "$state"
chmod 750 "$logs"

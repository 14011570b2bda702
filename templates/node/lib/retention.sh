# shellcheck shell=bash

# expired THIN-BEFORE DROP-BEFORE: of the sorted lines of s3_list_versions on stdin, those to delete.
# Scheduled backups thin out to the first of each day. The newest backup stays, however old.
expired() {
  awk -v thin="$1" -v drop="$2" -v prefix="$BACKUPS" -v suffix="$BACKUP_SUFFIX" -v reason="$BACKUP_SCHEDULED" '
    { id = substr($1, length(prefix) + 1, length($1) - length(prefix suffix)) }
    $1 == prefix id suffix && id ~ /^[0-9]+T[0-9]+Z-/ {
      time = substr(id, 1, 16)
      day = substr(time, 1, 8)
      scheduled = id == time "-" reason
      if (scheduled && !(day in first)) first[day] = $1
      if (time < drop || (scheduled && time < thin && first[day] != $1)) { key[++count] = $1; line[count] = $0 }
      newest = $1
    }
    END { for (i = 1; i <= count; i++) if (key[i] != newest) print line[i] }'
}

# Runs one rank of a program or twin, and notes clock and counts on both sides of it:
# gate.sh NOTES TALLY PAUSE COMMAND...
note=$1/$$ tally=$2
sleep "$3"
shift 3
cp "$tally" "$note.before"
began=$EPOCHREALTIME
"$@" || exit
echo "$began $EPOCHREALTIME" | tr , . >"$note.clock"
cp "$tally" "$note.after"

# Sorts, packs and counts batches of readings with Unix tools: pipeline.sh prepare|BATCHES
set -eu
export LC_ALL=C

if [ "$1" = prepare ]; then
  awk 'BEGIN { srand(3); for (i = 0; i < 40000; i++)
    printf "station%d\t%d\t%.6f\n", rand() * 500, i, rand() }' >readings.tsv
  exit
fi

mkdir results
for batch in $(seq "$1"); do
  mkdir -p work/parts work/sorted
  split -n l/6 readings.tsv work/parts/
  ls work/parts | xargs -P 2 -I PART sort -k3,3g -o work/sorted/PART work/parts/PART
  sort -m -k3,3g work/sorted/* | gzip >work/merged.gz
  gzip -dc work/merged.gz | cut -f1 | sort | uniq -c >work/stations.txt
  tar -cf work/batch.tar -C work merged.gz stations.txt
  sync work/batch.tar
  mv work/batch.tar "results/$batch.tar"
  sha256sum "results/$batch.tar" >>results/checksums
  rm -r work
done
find results -type f -size +0

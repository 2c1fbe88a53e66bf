# shellcheck shell=bash
# Packs layers into an image archive, with no builder and no registry.

architecture() { uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

sha256() { sha256sum <"$1" | cut -d' ' -f1; }

# The same files give the same bytes, so a layer that did not change is not unpacked again.
pack_layer() { # DIR OUT.tar
  tar -C "$1" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -cf "$2" .
}

# Writes a docker-archive to stdout. The layers are files in DIR, lowest first.
pack_image() { # REF CONFIG_JSON DIR LAYER...
  local ref=$1 config=$2 dir=$3 layer ids='' names='' history=''
  shift 3
  for layer; do
    ids+=",\"sha256:$(sha256 "$dir/$layer")\""
    names+=",\"$layer\""
    history+=",{\"created\":\"1970-01-01T00:00:00Z\",\"created_by\":\"$layer\"}"
  done
  printf '{"architecture":"%s","os":"linux","config":%s,"rootfs":{"type":"layers","diff_ids":[%s]},"history":[%s]}' \
    "$(architecture)" "$config" "${ids#,}" "${history#,}" >"$dir/config.json"
  printf '[{"Config":"config.json","RepoTags":["%s"],"Layers":[%s]}]' "$ref" "${names#,}" >"$dir/manifest.json"
  tar -C "$dir" --dereference -c manifest.json config.json "$@"
}

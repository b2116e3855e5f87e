"""The passes for a recording of every call, from `schedule` on."""

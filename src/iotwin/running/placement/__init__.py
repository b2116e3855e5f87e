"""Where files lie: striping on Lustre, CephFS and BeeGFS, or directories as targets."""

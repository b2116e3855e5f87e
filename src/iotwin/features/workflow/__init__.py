"""Where a workflow spent its time: by task, by stage and along its critical path."""

"""Tables of what each op reads, writes, takes and costs."""

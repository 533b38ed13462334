"""The measurements that can be switched on by name, one a file."""

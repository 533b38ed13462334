"""Cube 4, the profile format of Score-P and Scalasca: a tar of anchor.xml and two files a metric."""

"""OTF2, the trace format of Score-P, Vampir and Scalasca."""

"""The HDF5 files that stages exchange. No other package imports h5py."""

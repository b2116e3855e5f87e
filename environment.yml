name: iotwin
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - mpich=5.0
  - hdf5=1.14.6=mpi_mpich_*
  - libpnetcdf=1.14.1=mpi_mpich_*
  - h5py
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - zlib
  - gtest
  - pip:
      # For `pip install --no-build-isolation`; conda-forge's is older than the build needs.
      - scikit-build-core>=1.2,<2

# pmaxf's dependencies with MPI and PETSc, from conda-forge:
#     micromamba create -f environment.yml && micromamba run -n pmaxf pip install --no-deps .
name: pmaxf
channels:
  - conda-forge
dependencies:
  - python=3.12
  - mpich<5  # MPICH 5.0 can fail to start in a requeued job
  - mpi4py>=4.1
  - petsc=*=*real*  # includes MUMPS, hypre and SuperLU_DIST
  - petsc4py
  - biopython>=1.84
  - h5py>=3.16
  - matplotlib-base>=3.9
  - libblas=*=*openblas
  - numba>=0.61,<0.69
  - numpy>=2.0
  - orjson>=3.10
  - pandas>=2.2.2
  - psutil>=5.9.4
  - python-xxhash>=3.4.1
  - rich>=13
  - scikit-learn>=1.6
  - scipy>=1.15
  - threadpoolctl>=3.5
  - xopen>=2.0.2
  - hatchling
  - pip
  - pip:
      - highspy>=1.16.1  # newer than conda-forge's

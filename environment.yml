# From the checkout: micromamba create -f environment.yml (or conda env create -f environment.yml)
# The libraries come from PyPI, because conda-forge lags behind their latest releases.
name: dropkit
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - anndata>=0.14
      - anywidget>=0.11
      - cryptography>=51
      - dask[distributed]>=2027.1
      - filelock>=4.7
      - h5py>=3.16
      - igraph>=1.0
      - ipykernel>=7.4
      - ipywidgets>=8.1.9
      - jinja2>=3.1.6
      - jupyterlab>=4.7,<5
      - matplotlib>=3.11
      - nbconvert>=7.18
      - numba>=0.68
      - numpy>=2.5
      - pandas>=3.1
      - papermill>=2.7
      - psutil>=7.2
      - pyyaml>=6.0.5
      - scanpy>=1.13
      - scikit-image>=0.26
      - scikit-learn>=1.10
      - scipy>=1.18
      - seaborn>=0.13.2
      - threadpoolctl>=3.8
      - tqdm>=4.70
      - xopen>=2.1
      - .

#!/bin/sh
# Install the peers on Debian, as root. It needs micromamba, because dropkick builds only on Python 3.9.
set -eu
peers=${DROPKIT_PEERS:-$(dirname "$0")/../work/peers}
apt-get install -y gfortran time chromium r-cran-glmnet r-cran-nnls r-bioc-dropletutils r-cran-seurat
micromamba create -y -p "$peers/dropkick" -c conda-forge python=3.9 pip
"$peers/dropkick/bin/pip" install numpy==1.23.5 setuptools==59.8.0 wheel scipy==1.10.1 pandas==1.5.3 scanpy==1.9.3 \
    anndata==0.9.2 scikit-learn==1.1.3 scikit-image==0.19.3 matplotlib==3.6.3 seaborn==0.12.2
"$peers/dropkick/bin/pip" install --no-build-isolation --no-deps dropkick==1.2.8
python3 -m venv "$peers/py"
"$peers/py/bin/pip" install magic-impute cnmf multiqc scanpy igraph scikit-image cellsweep ambidose decontx-scanpy pyscdblfinder
micromamba create -y -p "$peers/soupx" -c conda-forge r-soupx r-seurat

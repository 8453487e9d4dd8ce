format_version: 2
genes_in: null
impute: true
csv: false
export: false
layer: null
seed: 18
min_genes: 20
n_ambient: 10
mito_genes: []
max_mito: null
libraries: null
expected_cells: null
chip: null
probe_barcodes: 1
lower: 100.0
retain: null
fdr: 0.001
emptydrops_alpha: null
n_simulations: 10000
knee_bounds: []
knee_point: inflection
min_counts: null
imports: []
thresh_methods:
- auto
metrics:
- arcsinh_n_genes_by_counts
directions:
- above
thresholds: []
n_hvgs: 60
alphas:
- 0.1
n_iter: 2000
penalty: null
score_cutoff: 0.5
adopt:
- dropkit
combine: any
manual:
  input: 21d37944ee103a46
  keep:
  - CTAACGATAGACATGT-1
  - TGATTGAACGATGCTC-1
  drop:
  - TACACTGCGCGGGGCT-1
  - CCTCAAGCCCCATCCA-1
  - GCGAGGCTATACCCTG-1
doublets_rate: 0.1
doublets_threshold: 0.3
ambient_check: true
skip: []
method: posterior
labels: null
labels_column: null
threshold: 0.5
clusters: 1
genes: []
keep_observed: true
n_neighbors: 150
gene_lengths: null
magic_t: 3
check: true
callers:
- cellranger
- cellranger2
- cellranger3
- knee
- emptydrops
- bivariate
programmes:
- 5
- 7
- 9
restarts: 30
resolution: 0.6
gene_sets: null

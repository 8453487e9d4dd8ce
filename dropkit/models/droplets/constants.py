"""Every tuned number of the droplet model, with its reason. Sizes are counts outside the mitochondrial genes."""

# Sequencing errors make barcodes of one to three molecules, so only a peak above that can be droplets for its size
# alone.
MIN_DROPLET = 4
# Cell Ranger's own floor is 500. A matrix with nothing under this has lost its empty droplets, unless its cells show
# otherwise.
FILTERED_FROM = 300
# A cell's droplet holds a droplet's worth of ambient RNA and its own RNA too, so cells are at least this much larger.
OVER_EMPTY_DROPLETS = 1.4
# Cells hold at least this fraction of an empty droplet's RNA. It is under 1, as the estimate is a noisy minimum.
HELD_AMBIENT = 0.3
# Along a type's direction, empty droplets lie at 0 and its cells at 1.
# A peak holds cells if it varies more than this, times
# the square of how far the types' sizes lie above it (up to fourfold): what stands just under the cells may be more of
# them.
MAX_MIXING = 0.01
# A marker is at least this many times as common in a type as in the ambient RNA.
MARKER_FOLD = 2.0
# Markers that add this fraction of a small type's molecules make it a type of its own, whatever larger ones it is like.
OWN_MARKERS = 0.03
# Related types under heavy ambient RNA diverge from it by 0.03 or more. Two samples of ambient RNA stay under this.
DISTINCT = 0.015
# The most uniform real cells, resting T cells, diverge from their mean by 0.015. Under this is only sampling noise.
SAMPLING_NOISE = 0.007
# A droplet run has thousands of empty droplets, and they seldom hold as much as a small cell.
# It counts only where nothing
# else does.
MANY_EMPTY_DROPLETS = 1000
# A cell type's sizes span about fivefold. Its profile this far below its size is a piece of a cell, ...
FRAGMENT_RATIO = 20
# ... unless the barcode is large enough to be of use anyway.
LARGEST_FRAGMENT = 1000
# Larger types that explain this much of a small one's departure from the ambient RNA are its source.
EXPLAINED = 0.6
# Below this fraction genes weigh alike in the divergence, or single molecules would dominate it.
RARE_GENE = 2e-4
# Ambient-like barcodes must be sized at least this much like the other cells, or they are the empty droplets' tail.
LIKE_CELLS = 0.4
# More profiles would only split the types further; a type without one still falls to a class with no profile.
N_PROFILES = 14

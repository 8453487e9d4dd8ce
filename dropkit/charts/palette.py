"""The shared colours. Imports no large library.

Each has a contrast of 3:1 on white and on JupyterLab's dark background. The first five follow Okabe and Ito's hues.
"""

PALETTE = "#0072b2", "#c28400", "#009e73", "#d1352b", "#cc79a7", "#7d55cf", "#6b7000"
BLUE, ORANGE, GREEN, RED, PINK, PURPLE, OLIVE = PALETTE
GREY = "#8c8c8c"

"""How bandwidth follows nodes and stripes, and which setting to choose (Sung et al. 2019)."""

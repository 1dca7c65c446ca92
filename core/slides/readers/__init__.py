"""The file formats behind `Slide`. Each reader has the subset of OpenSlide's interface that `Slide` uses."""

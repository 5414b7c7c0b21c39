"""Video and DICOM files: which frames they hold, whether they are whole, and decoding them."""

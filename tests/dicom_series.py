"""Write a volume as a directory of DICOM slices."""

import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid


def write_series(directory, data, affine, number=1, **tags):
    """`affine` must be diagonal and positive. DICOM's x and y run left and back."""
    directory.mkdir(parents=True, exist_ok=True)
    series = generate_uid(entropy_srcs=[str(directory), str(number)])
    for z in range(data.shape[2]):
        image = pydicom.Dataset()
        image.file_meta = pydicom.dataset.FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        image.SOPClassUID, image.SeriesInstanceUID, image.StudyInstanceUID = MRImageStorage, series, series
        image.Modality, image.SeriesDescription, image.MRAcquisitionType = "MR", "MPRAGE", "3D"
        image.ImageType = ["ORIGINAL", "PRIMARY", "M"]
        image.SeriesNumber, image.InstanceNumber = number, z + 1
        image.ImageOrientationPatient = [-1, 0, 0, 0, -1, 0]
        image.ImagePositionPatient = ((affine @ [0, 0, z, 1])[:3] * [-1, -1, 1]).round(4).tolist()
        image.PixelSpacing, image.SliceThickness = [affine[1, 1], affine[0, 0]], affine[2, 2]
        image.set_pixel_data(np.ascontiguousarray(data[:, :, z].T, dtype=np.uint16), "MONOCHROME2", 16)
        image.update(tags)
        image.save_as(directory / f"{number}-{z:03}.dcm", enforce_file_format=True)
    return directory

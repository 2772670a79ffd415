//! The layout of `cudaDeviceProp`, in terms of the numbered attributes.

use self::Fields::{Ints, OldInt, Sizes};

pub const ATTRIBUTE_END: i32 = 162; // CU_DEVICE_ATTRIBUTE_MAX

/// A run of fields of `cudaDeviceProp`, by the attributes that fill them, so that the two cannot
/// disagree.
pub enum Fields {
    Ints(&'static [i32]),
    Sizes(&'static [i32]),
    /// An `int` that CUDA 13 has dropped.
    OldInt(i32),
}

/// The fields of `cudaDeviceProp` from `sharedMemPerBlock` on.
pub const FIELDS: &[Fields] = &[
    Sizes(&[8]),
    Ints(&[12, 10]),
    Sizes(&[11]),
    Ints(&[1, 2, 3, 4, 5, 6, 7]),
    OldInt(13),
    Sizes(&[9]),
    Ints(&[75, 76]),
    Sizes(&[14, 51]),
    OldInt(15),
    Ints(&[16]),
    OldInt(17),
    Ints(&[18, 19]),
    OldInt(20),
    // Textures, then surfaces.
    Ints(&[21, 77]),
    OldInt(69),
    Ints(&[
        22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54,
    ]),
    Ints(&[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]),
    Sizes(&[30]),
    Ints(&[31, 32, 33, 34, 50, 35, 40, 41]),
    OldInt(36),
    Ints(&[37, 38, 108, 39, 78, 79, 80]),
    Sizes(&[81]),
    Ints(&[82, 83, 84, 85, 86]),
    OldInt(87),
    Ints(&[88, 89, 90, 91, 95]),
    OldInt(96),
    Sizes(&[97]),
    Ints(&[100, 101, 106, 109]),
    Sizes(&[111]),
    Ints(&[99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
];

pub const FIELDS_SINCE_13: &[Fields] = &[Ints(&[130, 131, 133, 134, 139, 140, 143])];

//! The shape and format of an image, and how a kernel samples it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Element;

/// An image's contents are its pixels' channels, as they are stored, row by row with no gaps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// Width, height and depth, as many as it has.
    pub size: Vec<usize>,
    /// Makes it an array of images.
    pub layers: Option<usize>,
    pub order: ChannelOrder,
    /// Kernels see its integers as reals from 0, or -1, to 1.
    pub normalized: bool,
}

/// An enum that is written as a word in any case, and whose values are OpenCL's constants.
macro_rules! opencl_enum {
    ($name:ident, $case:literal { $($(#[$attribute:meta])* $variant:ident = $code:literal),* $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::FromRepr, strum::VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = $case, ascii_case_insensitive)]
        pub enum $name { $($(#[$attribute])* $variant = $code),* }
    };
}

opencl_enum!(ChannelOrder, "UPPERCASE" {
    R = 0x10b0,
    A = 0x10b1,
    Rg = 0x10b2,
    Ra = 0x10b3,
    Rgba = 0x10b5,
    Bgra = 0x10b6,
    Argb = 0x10b7,
    Abgr = 0x10c3,
    Intensity = 0x10b8,
    Luminance = 0x10b9,
    Depth = 0x10bd,
    #[strum(serialize = "sRGBA")]
    Srgba = 0x10c1,
    #[strum(serialize = "sBGRA")]
    Sbgra = 0x10c2,
});
opencl_enum!(Addressing, "snake_case" {
    None = 0x1130,
    ClampToEdge = 0x1131,
    Clamp = 0x1132,
    Repeat = 0x1133,
    MirroredRepeat = 0x1134,
});
opencl_enum!(Filter, "snake_case" { Nearest = 0x1140, Linear = 0x1141 });

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampler {
    /// Coordinates run from 0 to 1.
    pub normalized: bool,
    pub addressing: Addressing,
    pub filter: Filter,
}

impl ChannelOrder {
    pub fn channels(self) -> usize {
        match self {
            Self::R | Self::A | Self::Intensity | Self::Luminance | Self::Depth => 1,
            Self::Rg | Self::Ra => 2,
            Self::Rgba | Self::Bgra | Self::Argb | Self::Abgr | Self::Srgba | Self::Sbgra => 4,
        }
    }
}

/// OpenCL's name and constant for channels that are stored as `element`, if it has such.
pub fn channel_type(element: Element, normalized: bool) -> Option<(&'static str, u32)> {
    Some(match (element, normalized) {
        (Element::Char, true) => ("CL_SNORM_INT8", 0x10d0),
        (Element::Short, true) => ("CL_SNORM_INT16", 0x10d1),
        (Element::Uchar, true) => ("CL_UNORM_INT8", 0x10d2),
        (Element::Ushort, true) => ("CL_UNORM_INT16", 0x10d3),
        (Element::Char, false) => ("CL_SIGNED_INT8", 0x10d7),
        (Element::Short, false) => ("CL_SIGNED_INT16", 0x10d8),
        (Element::Int, false) => ("CL_SIGNED_INT32", 0x10d9),
        (Element::Uchar, false) => ("CL_UNSIGNED_INT8", 0x10da),
        (Element::Ushort, false) => ("CL_UNSIGNED_INT16", 0x10db),
        (Element::Uint, false) => ("CL_UNSIGNED_INT32", 0x10dc),
        (Element::Half, false) => ("CL_HALF_FLOAT", 0x10dd),
        (Element::Float, false) => ("CL_FLOAT", 0x10de),
        _ => return None,
    })
}

/// The stored integer that a normalised channel of this type reads as 1.
pub fn full_scale(element: Element) -> f64 {
    ((1_u128 << (8 * element.size() - usize::from(element.is_signed()))) - 1) as f64
}

impl Image {
    /// The image's sizes, and then its layers.
    pub fn extents(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.size.iter().copied().chain(self.layers)
    }

    /// All of it, as OpenCL's transfers take a region.
    pub fn region(&self) -> [usize; 3] {
        let mut extents = self.extents();
        [(); 3].map(|()| extents.next().unwrap_or(1))
    }

    /// What users call its kind, and OpenCL's constant for that.
    pub fn kind(&self, is_in_buffer: bool) -> (&'static str, u32) {
        match (self.size.len(), self.layers) {
            (1, None) if is_in_buffer => ("1-D buffer images", 0x10f6),
            (1, None) => ("1-D images", 0x10f4),
            (1, Some(_)) => ("1-D image arrays", 0x10f5),
            (2, None) => ("2-D images", 0x10f1),
            (2, Some(_)) => ("2-D image arrays", 0x10f3),
            _ => ("3-D images", 0x10f2),
        }
    }

    /// The colour that `clEnqueueFillImage` takes to store `value` in every channel.
    pub fn fill_colour(&self, element: Element, value: &[u8]) -> Vec<u8> {
        let channel = match element.read(value) {
            stored if self.normalized => ((stored / full_scale(element)) as f32).to_le_bytes(),
            real if element.is_real() => (real as f32).to_le_bytes(),
            integer => (integer as i64 as u32).to_le_bytes(),
        };
        channel.repeat(4)
    }

    /// Where the scalar at `index` is, as `(x, y)[channel]`.
    pub(super) fn locate(&self, index: usize) -> String {
        let channels = self.order.channels();
        let mut pixel = index / channels;
        let mut coordinates = self.extents().map(|extent| {
            let coordinate = pixel % extent;
            pixel /= extent;
            coordinate
        });
        format!("({})[{}]", coordinates.join(", "), index % channels)
    }
}

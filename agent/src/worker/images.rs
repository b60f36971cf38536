//! Images: whether a device has them, and moving their pixels.

use std::ptr::{null, null_mut};

use farm_data::image::channel_type;
use farm_data::{Element, Image};
use farm_spec::launch::Data;
use opencl3::command_queue::{
    CommandQueue, enqueue_copy_buffer_to_image, enqueue_copy_image, enqueue_copy_image_to_buffer,
    enqueue_fill_image, enqueue_read_image, enqueue_write_image,
};
use opencl3::event::Event;
use opencl3::memory::{Buffer, CL_MEM_READ_ONLY, CL_MEM_READ_WRITE, ClMem, create_image};
use opencl3::types::{CL_BLOCKING, cl_image_desc, cl_image_format, cl_mem, cl_mem_flags};

use super::errors::{Called, refused};
use super::session::Session;
use super::support::{lacks, needs_images};
use crate::protocol::Failure;

static ORIGIN: [usize; 3] = [0; 3];

/// How the device can hold the memory at `index`, if that is an image. A skip names what it lacks.
pub fn support(
    session: &Session,
    data: &Data,
    index: usize,
) -> Result<Option<(cl_mem_flags, cl_image_format, cl_image_desc)>, Failure> {
    let memory = data.memory(index);
    let is_in_buffer = index >= data.buffers.len();
    let Some(image) = memory.image else { return Ok(None) };
    needs_images(session)?;
    let (kind, image_type) = image.kind(is_in_buffer);
    check_size(session, image, is_in_buffer)?;
    let (type_name, image_channel_data_type) =
        channel_type(memory.element, image.normalized).unwrap_or_default();
    let image_channel_order = image.order as u32;
    // Many formats, such as sRGB, can only be read.
    let read_only =
        (!data.buffers[memory.buffer].output || is_in_buffer).then_some(CL_MEM_READ_ONLY);
    for flags in [CL_MEM_READ_WRITE].into_iter().chain(read_only) {
        let listed = session.context.get_supported_image_formats(flags, image_type);
        let is_wanted = |format: &cl_image_format| {
            (format.image_channel_order, format.image_channel_data_type)
                == (image_channel_order, image_channel_data_type)
        };
        // A driver may refuse the question for a kind of image that it lacks.
        if let Some(format) = listed.unwrap_or_default().into_iter().find(is_wanted) {
            let description = describe(image_type, &image.size, image.layers.unwrap_or(0));
            return Ok(Some((flags, format, description)));
        }
    }
    Err(lacks(format!("{kind} of CL_{} and {type_name}, as `{}` is", image.order, memory.name)))
}

pub fn describe(image_type: u32, sides: &[usize], layers: usize) -> cl_image_desc {
    let side = |axis| sides.get(axis).copied().unwrap_or(0);
    cl_image_desc {
        image_type,
        image_width: side(0),
        image_height: side(1),
        image_depth: side(2),
        image_array_size: layers,
        image_row_pitch: 0,
        image_slice_pitch: 0,
        num_mip_levels: 0,
        num_samples: 0,
        buffer: null_mut(),
    }
}

fn check_size(session: &Session, image: &Image, is_in_buffer: bool) -> Result<(), Failure> {
    let device = &session.device;
    if is_in_buffer && image.size.len() == 2 {
        let pixels = device.image_pitch_alignment().unwrap_or(0) as usize;
        if pixels == 0 || !image.size[0].is_multiple_of(pixels) {
            let widths = (pixels > 0).then(|| format!(" whose width is no multiple of {pixels}"));
            return Err(lacks(format!("2-D images in buffers{}", widths.unwrap_or_default())));
        }
    }
    let limits = match image.size.len() {
        1 if is_in_buffer => vec![device.image_max_buffer_size()],
        1 => vec![device.image2d_max_width()],
        2 => vec![device.image2d_max_width(), device.image2d_max_height()],
        _ => vec![
            device.image3d_max_width(),
            device.image3d_max_height(),
            device.image3d_max_depth(),
        ],
    };
    let of_layers = image.layers.map(|_| device.image_max_array_size());
    let limits: Vec<_> =
        limits.into_iter().chain(of_layers).map(Result::unwrap_or_default).collect();
    if image.extents().zip(&limits).any(|(extent, limit)| extent > *limit) {
        let kind = image.kind(is_in_buffer).0;
        let extents = image.extents().collect::<Vec<_>>();
        return Err(lacks(format!("{kind} of {extents:?}: its limit is {limits:?}")));
    }
    Ok(())
}

/// The image at `index`, in `buffer` if one is given. Every memory object is held as a `Buffer`.
pub fn create(
    session: &Session,
    data: &Data,
    index: usize,
    buffer: Option<&Buffer<u8>>,
) -> Result<Buffer<u8>, Failure> {
    let (flags, format, description) = support(session, data, index)?.expect("it is an image");
    let description =
        cl_image_desc { buffer: buffer.map_or(null_mut(), ClMem::get), ..description };
    // SAFETY: both structs outlive the call, and no host pointer is passed.
    let image =
        unsafe { create_image(session.context.get(), flags, &format, &description, null_mut()) };
    let name = data.memory(index).name;
    image.map(Buffer::new).called_with("clCreateImage", &format!("for `{name}`")).map_err(refused)
}

/// `into` has the region's size.
pub fn read(
    queue: &CommandQueue,
    object: cl_mem,
    region: [usize; 3],
    into: &mut [u8],
) -> Result<(), Failure> {
    let [origin, region] = [&ORIGIN, &region].map(|sizes| sizes.as_ptr());
    let into = into.as_mut_ptr().cast();
    // SAFETY: the read blocks, and `into` has room for the region.
    let event = unsafe {
        enqueue_read_image(queue.get(), object, CL_BLOCKING, origin, region, 0, 0, into, 0, null())
    };
    event.map(|event| drop(Event::new(event))).called("clEnqueueReadImage")
}

/// `pixels` has the region's size.
pub fn write(
    queue: &CommandQueue,
    object: cl_mem,
    region: [usize; 3],
    pixels: &[u8],
) -> Result<(), Failure> {
    let [origin, region] = [&ORIGIN, &region].map(|sizes| sizes.as_ptr());
    let from = pixels.as_ptr().cast_mut().cast();
    // SAFETY: the write blocks, and only reads the region from `pixels`.
    let event = unsafe {
        enqueue_write_image(queue.get(), object, CL_BLOCKING, origin, region, 0, 0, from, 0, null())
    };
    event.map(|event| drop(Event::new(event))).called("clEnqueueWriteImage")
}

pub fn fill(
    session: &Session,
    object: cl_mem,
    image: &Image,
    (element, value): (Element, &[u8]),
) -> Result<Event, Failure> {
    let queue = session.queue.get();
    let region = image.region();
    let colour = image.fill_colour(element, value);
    let colour = colour.as_ptr().cast();
    // SAFETY: the colour has four channels of four bytes, and the driver copies it.
    unsafe {
        enqueue_fill_image(queue, object, colour, ORIGIN.as_ptr(), region.as_ptr(), 0, null())
    }
    .map(Event::new)
    .called("clEnqueueFillImage")
}

pub fn copy(session: &Session, from: cl_mem, to: cl_mem, image: &Image) -> Result<Event, Failure> {
    let queue = session.queue.get();
    let origin = ORIGIN.as_ptr();
    let region = image.region();
    // SAFETY: the origins and the region have three sizes each.
    unsafe { enqueue_copy_image(queue, from, to, origin, origin, region.as_ptr(), 0, null()) }
        .map(Event::new)
        .called("clEnqueueCopyImage")
}

pub fn copy_from_buffer(
    session: &Session,
    (from, offset): (cl_mem, usize),
    to: cl_mem,
    image: &Image,
) -> Result<Event, Failure> {
    let queue = session.queue.get();
    let origin = ORIGIN.as_ptr();
    let region = image.region();
    // SAFETY: the origin and the region have three sizes each.
    unsafe {
        enqueue_copy_buffer_to_image(queue, from, to, offset, origin, region.as_ptr(), 0, null())
    }
    .map(Event::new)
    .called("clEnqueueCopyBufferToImage")
}

pub fn copy_to_buffer(
    session: &Session,
    from: cl_mem,
    (to, offset): (cl_mem, usize),
    image: &Image,
) -> Result<Event, Failure> {
    let queue = session.queue.get();
    let origin = ORIGIN.as_ptr();
    let region = image.region();
    // SAFETY: the origin and the region have three sizes each.
    unsafe {
        enqueue_copy_image_to_buffer(queue, from, to, origin, region.as_ptr(), offset, 0, null())
    }
    .map(Event::new)
    .called("clEnqueueCopyImageToBuffer")
}

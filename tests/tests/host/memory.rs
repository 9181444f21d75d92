//! Buffers, views and copies.

use tile_kernel::prelude::*;
use tile_kernel::{Error, ErrorKind::*, View, ViewMut};

use crate::process::on_each_driver;
use crate::refused;

fn counting(device: &Device, len: u32) -> Result<Buffer<u32>, Error> {
    device.upload(&(0..len).collect::<Vec<_>>())
}

#[test]
fn on_the_cpu() -> Result<(), Error> {
    let device = Device::cpu();
    views_see_their_elements(&device)?;
    copies_move_their_elements(&device)?;
    an_invalid_bool_is_never_read(&device)?;
    bytes_of_any_alignment_become_elements(&device)?;
    too_much_memory_is_an_error(&device)
}

on_each_driver! {
    fn views_see_their_elements(device: &Device) -> Result<(), Error> {
        let x = counting(device, 24)?;
        let cube = x.view([2, 3, 4])?;
        assert_eq!((cube.shape(), cube.strides(), cube.len()), ([2, 3, 4], [12, 4, 1], 24));
        assert_eq!(device.download(x.slice(21..)?)?, [21, 22, 23]);
        assert_eq!(device.download(cube.index_axis(2, 1)?)?, [1, 5, 9, 13, 17, 21]);
        assert_eq!(device.download(cube.index_axis(0, 1)?.slice_axis(1, 1..=2)?.t())?, [13, 17, 21, 14, 18, 22]);
        let turned = cube.permute([2, 0, 1])?;
        assert_eq!((turned.shape(), turned.is_contiguous()), ([4, 2, 3], false));
        assert_eq!(device.download(turned.index_axis(0, 3)?)?, [3, 7, 11, 15, 19, 23]);
        assert_eq!(device.download(x.slice(5..)?.strided([2, 2], [0, 7])?)?, [5, 12, 5, 12]);
        let (left, right) = x.view([12, 2])?.slice_axis(0, ..2)?.split_at(1, 1)?;
        assert_eq!((device.download(left)?, device.download(right)?), (vec![0, 2], vec![1, 3]));
        assert_eq!(device.download(cube.slice_axis(1, 3..)?)?, []);
        let matrix = x.view([6, 4])?;
        for (axis, shape) in [[1, 6, 4], [6, 1, 4], [6, 4, 1]].into_iter().enumerate() {
            let wider = matrix.insert_axis(axis)?;
            assert_eq!((wider.shape(), wider.is_contiguous()), (shape, true));
            assert_eq!(device.download(matrix.t().insert_axis(axis)?)?, device.download(matrix.t())?);
        }
        refused(matrix.insert_axis(3), InvalidView, &["0 to 2, not at 3"]);
        assert_eq!(device.zeros::<f16>(0)?.to_vec()?, []);
        Ok(())
    }

    fn copies_move_their_elements(device: &Device) -> Result<(), Error> {
        let (x, mut y) = (counting(device, 6)?, device.zeros::<u32>(6)?);
        assert_eq!(y.to_vec()?, [0; 6]);
        y.copy_from_slice(&[9; 6])?;
        device.copy(x.slice(4..)?, y.slice_mut(..2)?)?;
        device.clear(y.slice_mut(3..4)?.insert_axis(0)?)?;
        device.write(y.view_mut([3, 2])?.index_axis(0, 2)?, &[7, 8])?;
        let (front, back) = y.as_view_mut().split_at(0, 3)?;
        device.copy(front.slice(..1)?, back.slice(2..)?)?;
        assert_eq!(y.to_vec()?, [4, 5, 9, 0, 7, 4]);

        refused(y.copy_from_slice(&[1; 7]), InvalidView, &["7 values", "6 elements"]);
        refused(device.copy(x.slice(1..)?, &mut y), InvalidView, &["[5]", "[6]"]);
        refused(device.clear(y.view_mut([2, 3])?.t()), InvalidView, &["contiguous"]);
        refused(device.write(y.view_strided_mut([3], [2])?, &[1; 3]), InvalidView, &["contiguous"]);
        assert_eq!(y.to_vec()?, [4, 5, 9, 0, 7, 4]);
        Ok(())
    }

    fn an_invalid_bool_is_never_read(device: &Device) -> Result<(), Error> {
        let bytes = device.upload(&[0_u8, 1, 2, 255])?;
        // SAFETY: the buffer outlives the view, which no kernel is given.
        let flags = unsafe { View::from_raw(device, bytes.as_view().as_ptr().cast::<bool>(), 4)? };
        let read: Vec<u8> = device.download(flags)?.into_iter().map(u8::from).collect();
        assert_eq!(read, [0, 1, 1, 1]);
        Ok(())
    }

    fn bytes_of_any_alignment_become_elements(device: &Device) -> Result<(), Error> {
        let file: Vec<u8> = (0..16).collect();
        for start in 0..4 {
            let bytes = &file[start..start + 8];
            let expected = bytes.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
            assert_eq!(device.upload_bytes::<u32>(bytes)?.to_vec()?, expected.collect::<Vec<_>>());
        }
        let mut x = device.upload_bytes::<bf16>(&[0x80, 0x3f, 0, 0])?;
        device.write_bytes(x.slice_mut(1..)?, &[0, 0xc0])?;
        assert_eq!(device.upload_bytes::<bool>(&[1, 0])?.to_vec()?, [true, false]);
        assert!(device.upload_bytes::<f64>(&[])?.is_empty());

        refused(device.upload_bytes::<f32>(&file[..7]), InvalidView, &["7 bytes", "`f32`", "takes 4"]);
        refused(device.upload_bytes::<bool>(&file), InvalidArgument, &["byte 2 is 2", "`u8`"]);
        refused(device.write_bytes(&mut device.zeros::<bool>(1)?, &[255]), InvalidArgument, &["0 or 1"]);
        refused(device.write_bytes(&mut x, &file[..6]), InvalidView, &["3 values", "2 elements"]);
        assert_eq!(x.to_vec()?, [1.0, -2.0].map(bf16::from_f32));
        Ok(())
    }

    fn too_much_memory_is_an_error(device: &Device) -> Result<(), Error> {
        refused(device.zeros::<u8>(1 << 47), OutOfMemory, &["140737488355328 bytes", "drop other buffers"]);
        refused(device.zeros::<f64>(usize::MAX), OutOfMemory, &["no room"]);
        let x = counting(device, 2)?;
        refused(device.download(x.view_strided([1 << 47], [0])?), OutOfMemory, &["the host"]);
        assert_eq!(x.to_vec()?, [0, 1]);
        Ok(())
    }
}

#[test]
fn no_view_reaches_outside_its_buffer() -> Result<(), Error> {
    let mut x = counting(&Device::cpu(), 12)?;
    refused(
        x.view([5, 3]),
        InvalidView,
        &["[5, 3] has 15 elements", "has 12", "correct the shape"],
    );
    refused(x.view([11]), InvalidView, &["`slice`"]);
    refused(x.view([(1 << 63) + 6, 2]), InvalidView, &["too large"]);
    refused(x.view([1 << 32, 1 << 32, 0]), InvalidView, &["too large"]);
    refused(x.view_strided([(1 << 48) + 1], [0]), InvalidView, &["2^48"]);
    refused(x.view_strided([3, 3], [5, 1]), InvalidView, &["past the 12 elements"]);
    refused(x.view_strided([3], [1 << 63]), InvalidView, &["past"]);
    refused(x.view_strided([2, 2], [usize::MAX, 1]), InvalidView, &["past"]);
    refused(x.view_strided([3], [2])?.strided([6], [1]), InvalidView, &["contiguous"]);
    refused(x.slice(..13), InvalidView, &["0..13"]);
    refused(x.slice(..=usize::MAX), InvalidView, &["axis 0"]);
    let (start, end) = (5, 4);
    refused(x.slice(start..end), InvalidView, &["5..4"]);

    let matrix = x.view([3, 4])?;
    refused(matrix.index_axis(0, 3), InvalidView, &["[3, 4]"]);
    refused(matrix.index_axis(0, usize::MAX), InvalidView, &["[3, 4]"]);
    refused(matrix.slice_axis(2, ..), InvalidView, &["no axis 2"]);
    refused(matrix.split_at(1, 5), InvalidView, &["0..5"]);
    refused(matrix.permute([1, 1]), InvalidView, &["each of the axes"]);
    refused(matrix.t().reshape([12]), InvalidView, &["contiguous"]);

    let empty = x.view_strided_mut([0, 9], [usize::MAX, usize::MAX])?;
    assert!(empty.slice_axis(1, 8..)?.index_axis(1, 0)?.is_empty());
    Ok(())
}

/// Against a count of the distinct elements, for every small layout.
#[test]
fn a_mutable_view_never_overlaps_itself() -> Result<(), Error> {
    let device = Device::cpu();
    let mut x = counting(&device, 64)?;
    let mut accepted = 0;
    for code in 0..27 * 343_usize {
        let shape = [1, 3, 9].map(|unit| code / unit % 3 + 1);
        let strides = [1, 7, 49].map(|unit| code / 27 / unit % 7);
        if let Ok(view) = x.view_strided_mut(shape, strides) {
            let mut elements = device.download(&view)?;
            elements.sort_unstable();
            elements.dedup();
            assert_eq!(elements.len(), view.len(), "{view:?}");
            accepted += 1;
        }
    }
    assert!(accepted > 3000, "{accepted}");
    refused(x.view_strided_mut([2, 4], [3, 1]), InvalidView, &["overlap"]);
    assert!(x.view_strided_mut([2, 1, 4], [1, 0, 2]).is_ok());
    Ok(())
}

#[test]
fn a_raw_pointer_must_be_aligned() {
    let (device, mut words) = (Device::cpu(), [0_u32; 2]);
    let odd = words.as_mut_ptr().wrapping_byte_add(1);
    // SAFETY: both are refused before any use.
    unsafe {
        refused(ViewMut::from_raw(&device, odd, 1), InvalidView, &["misaligned"]);
        refused(View::<u32>::from_raw(&device, std::ptr::null(), 1), InvalidView, &["null"]);
    }
}

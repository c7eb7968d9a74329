//! Takes an entry apart into its messages: it may be compressed, and may be a batch.

use std::io::{self, Read};

use base64::Engine;
use bytes::{Buf, Bytes};
use pulsar::Payload;
use pulsar::proto::{CompressionType, KeyValue, MessageMetadata, SingleMessageMetadata};
use pulsar_prost::Message as _;

use crate::source::brokers::message::{Content, Message};

/// An entry that says that it grows beyond this is not unpacked.
const MAX_UNPACKED_BYTES: usize = 256 << 20;
/// Java's client writes raw Snappy. Rust's writes frames, which start with this.
const SNAPPY_FRAMES: &[u8] = b"\xff\x06\0\0sNaPpY";

/// The messages of an entry, without their topic and position. An entry that cannot be decoded is one message, which
/// says why. There is always at least one.
pub fn messages(payload: Payload) -> Vec<Message> {
    let (metadata, data) = (payload.metadata, Bytes::from(payload.data));
    let mut messages = unpack(&metadata, data.clone()).unwrap_or_else(|detail| {
        vec![Message { payload: data, content: Content::Undecodable(detail), ..Message::default() }]
    });
    if messages.is_empty() {
        messages.push(Message { content: Content::Nothing, ..Message::default() });
    }
    for message in &mut messages {
        message.received = metadata.publish_time.try_into().ok();
    }
    messages
}

fn unpack(metadata: &MessageMetadata, data: Bytes) -> Result<Vec<Message>, String> {
    if metadata.marker_type.is_some() {
        return Ok(Vec::new());
    }
    if !metadata.encryption_keys.is_empty() {
        return Err("the message is encrypted, and weir has no key; turn the producer's encryption off".into());
    }
    if metadata.num_chunks_from_msg() > 1 {
        return Err("the message is one chunk of a larger one; turn the producer's chunking off".into());
    }
    let mut data =
        decompress(metadata, data).map_err(|cause| format!("the message cannot be decompressed: {cause}"))?;
    let Some(count) = metadata.num_messages_in_batch else {
        let key = key(metadata.partition_key.clone(), metadata.partition_key_b64_encoded());
        return Ok(vec![Message {
            payload: data,
            key,
            headers: headers(metadata.properties.clone()),
            ..Message::default()
        }]);
    };
    let batch: Option<_> = (0..count).map(|_| take_message(&mut data)).collect();
    batch.ok_or_else(|| format!("the batch does not hold the {count} messages that it says"))
}

/// A message of a batch is the length of its metadata, the metadata, and the payload.
fn take_message(batch: &mut Bytes) -> Option<Message> {
    let length = batch.try_get_u32().ok()? as usize;
    let metadata = SingleMessageMetadata::decode(take(batch, length)?).ok()?;
    Some(Message {
        payload: take(batch, metadata.payload_size.try_into().ok()?)?,
        content: if metadata.compacted_out() { Content::Nothing } else { Content::Readable },
        key: key(metadata.partition_key, metadata.partition_key_b64_encoded == Some(true)),
        headers: headers(metadata.properties),
        ..Message::default()
    })
}

fn take(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}

fn key(text: Option<String>, is_base64: bool) -> Option<Vec<u8>> {
    if is_base64 { base64::engine::general_purpose::STANDARD.decode(text?).ok() } else { text.map(String::into_bytes) }
}

fn headers(properties: Vec<KeyValue>) -> Vec<(String, Vec<u8>)> {
    properties.into_iter().map(|property| (property.key, property.value.into())).collect()
}

fn decompress(metadata: &MessageMetadata, data: Bytes) -> io::Result<Bytes> {
    let kind = CompressionType::try_from(metadata.compression.unwrap_or_default()).map_err(io::Error::other)?;
    let size = metadata.uncompressed_size() as usize;
    if size > MAX_UNPACKED_BYTES {
        return Err(io::Error::other(format!("it would have {size} bytes")));
    }
    let unpacked = match kind {
        CompressionType::None => return Ok(data),
        CompressionType::Lz4 => lz4_flex::block::decompress(&data, size).map_err(io::Error::other)?,
        // Java's client flushes the stream, and never ends it.
        CompressionType::Zlib if size > 0 => read_all(flate2::read::ZlibDecoder::new(&*data).take(size as u64))?,
        CompressionType::Zlib => read_all(flate2::read::ZlibDecoder::new(&*data))?,
        CompressionType::Zstd => read_all(zstd::Decoder::with_buffer(&*data)?)?,
        CompressionType::Snappy if data.starts_with(SNAPPY_FRAMES) => read_all(snap::read::FrameDecoder::new(&*data))?,
        CompressionType::Snappy => {
            let mut unpacked = vec![0; size];
            let length = snap::raw::Decoder::new().decompress(&data, &mut unpacked)?;
            unpacked.truncate(length);
            unpacked
        }
    };
    Ok(unpacked.into())
}

fn read_all(decoder: impl Read) -> io::Result<Vec<u8>> {
    let mut unpacked = Vec::new();
    if decoder.take(MAX_UNPACKED_BYTES as u64 + 1).read_to_end(&mut unpacked)? > MAX_UNPACKED_BYTES {
        return Err(io::Error::other(format!("it has over {MAX_UNPACKED_BYTES} bytes")));
    }
    Ok(unpacked)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn only(metadata: MessageMetadata, data: &[u8]) -> Message {
        let mut messages = messages(Payload { metadata, data: data.into() });
        assert_eq!(messages.len(), 1);
        messages.remove(0)
    }

    #[test]
    fn snappy_is_read_as_java_writes_it() {
        let metadata = MessageMetadata {
            compression: Some(CompressionType::Snappy.into()),
            uncompressed_size: Some(5),
            partition_key: Some("aGk=".into()),
            partition_key_b64_encoded: Some(true),
            ..MessageMetadata::default()
        };
        let message = only(metadata, &snap::raw::Encoder::new().compress_vec(b"hello").unwrap());
        assert_eq!((&*message.payload, message.key.as_deref()), (&b"hello"[..], Some(&b"hi"[..])));
    }

    #[test]
    fn what_cannot_be_decoded_keeps_its_bytes_and_says_why() {
        let plain = MessageMetadata::default;
        for (metadata, why) in [
            (MessageMetadata { compression: Some(CompressionType::Zstd.into()), ..plain() }, "decompressed"),
            (MessageMetadata { compression: Some(99), ..plain() }, "decompressed"),
            (MessageMetadata { num_messages_in_batch: Some(i32::MAX), ..plain() }, "batch"),
            (MessageMetadata { num_chunks_from_msg: Some(2), ..plain() }, "chunk"),
            (MessageMetadata { encryption_keys: vec![Default::default()], ..plain() }, "encrypted"),
        ] {
            let message = only(metadata, b"junk!");
            assert!(matches!(&message.content, Content::Undecodable(detail) if detail.contains(why)), "{message:?}");
            assert_eq!(&*message.payload, b"junk!");
        }
    }
}

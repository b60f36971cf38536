//! Values as bytes. Both ends are built from this source, so the format has no version.

use std::io::{self, Read, Write};

pub trait Encode: Sized {
    fn write(&self, to: &mut impl Write) -> io::Result<()>;
    fn read(from: &mut impl Read) -> io::Result<Self>;
}

impl Encode for u64 {
    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        to.write_all(&self.to_le_bytes())
    }

    fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes).map(|()| Self::from_le_bytes(bytes))
    }
}

impl Encode for bool {
    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        u64::from(*self).write(to)
    }

    fn read(from: &mut impl Read) -> io::Result<Self> {
        Ok(u64::read(from)? != 0)
    }
}

impl Encode for i32 {
    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        (*self as u64).write(to)
    }

    fn read(from: &mut impl Read) -> io::Result<Self> {
        Ok(u64::read(from)? as Self)
    }
}

impl Encode for Vec<u8> {
    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        (self.len() as u64).write(to)?;
        to.write_all(self)
    }

    fn read(from: &mut impl Read) -> io::Result<Self> {
        let length = u64::read(from)? as usize;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length)?;
        let is_whole = from.take(length as u64).read_to_end(&mut bytes)? == length;
        is_whole.then_some(bytes).ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

impl<T: Encode> Encode for Vec<T> {
    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        (self.len() as u64).write(to)?;
        self.iter().try_for_each(|item| item.write(to))
    }

    fn read(from: &mut impl Read) -> io::Result<Self> {
        (0..u64::read(from)?).map(|_| T::read(from)).collect()
    }
}

impl<T: Encode> Encode for Option<T> {
    fn write(&self, to: &mut impl Write) -> io::Result<()> {
        self.is_some().write(to)?;
        self.iter().try_for_each(|value| value.write(to))
    }

    fn read(from: &mut impl Read) -> io::Result<Self> {
        bool::read(from)?.then(|| T::read(from)).transpose()
    }
}

/// Declares a struct, or an enum whose variants have named fields, and implements [`Encode`] for it.
macro_rules! encoded {
    ($(#[$meta:meta])* struct $name:ident { $($(#[$about:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub struct $name { $($(#[$about])* pub $field: $type),* }

        impl $crate::codec::Encode for $name {
            fn write(&self, to: &mut impl std::io::Write) -> std::io::Result<()> {
                $($crate::codec::Encode::write(&self.$field, to)?;)*
                Ok(())
            }

            fn read(from: &mut impl std::io::Read) -> std::io::Result<Self> {
                Ok(Self { $($field: $crate::codec::Encode::read(from)?),* })
            }
        }
    };
    ($(#[$meta:meta])* enum $name:ident {
        $($(#[$about:meta])* $variant:ident $({ $($field:ident: $type:ty),* $(,)? })?),* $(,)?
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$about])* $variant $({ $($field: $type),* })?),* }

        const _: () = {
            enum Tag { $($variant),* }

            impl $crate::codec::Encode for $name {
                fn write(&self, to: &mut impl std::io::Write) -> std::io::Result<()> {
                    match self {
                        $(Self::$variant $({ $($field),* })? => {
                            $crate::codec::Encode::write(&(Tag::$variant as u64), to)?;
                            $($($crate::codec::Encode::write($field, to)?;)*)?
                        })*
                    }
                    Ok(())
                }

                fn read(from: &mut impl std::io::Read) -> std::io::Result<Self> {
                    match <u64 as $crate::codec::Encode>::read(from)? {
                        $(tag if tag == Tag::$variant as u64 => {
                            Ok(Self::$variant $({ $($field: $crate::codec::Encode::read(from)?),* })?)
                        })*
                        _ => Err(std::io::ErrorKind::InvalidData.into()),
                    }
                }
            }
        };
    };
}
pub(crate) use encoded;

//! Python methods that only forward to the Rust ones of the same name.

/// The `pymethods` of a class whose value is its field `inner`.
///
/// `constructors` call the functions of the Rust type. `setters` give a changed copy. An argument
/// goes through [`Rust`](crate::arguments::Rust). The rest is written as usual.
macro_rules! chain {
    (
        $class:ident($type:ty)
        constructors { $($(#[$made_doc:meta])* $made:ident($($input:ident: $input_type:ty),*);)* }
        setters { $($(#[$doc:meta])* $setter:ident($($value:ident: $value_type:ty),*);)* }
        $($rest:tt)*
    ) => {
        #[pymethods]
        impl $class {
            $(
                $(#[$made_doc])*
                #[staticmethod]
                fn $made($($input: $input_type),*) -> PyResult<Self> {
                    Ok(<$type>::$made($($input.rust()?),*).into())
                }
            )*
            $(
                $(#[$doc])*
                fn $setter(&self, $($value: $value_type),*) -> PyResult<Self> {
                    Ok(self.with(self.inner.clone().$setter($($value.rust()?),*)))
                }
            )*
            $($rest)*
        }

        impl $class {
            #[allow(clippy::needless_update, reason = "some classes have no other field")]
            fn with(&self, inner: $type) -> Self {
                Self { inner, ..self.clone() }
            }
        }
    };
}

pub(crate) use chain;

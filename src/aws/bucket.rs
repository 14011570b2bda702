//! One S3 bucket, in whichever region it is, with conditional writes.

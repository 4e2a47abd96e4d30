import { SluiceError } from '../../base/errors.js';
import type { BlobStore } from './blob-store.js';
import { DirectoryBlobs } from './directory.js';
import { S3Blobs } from './s3.js';

/** `location` is `s3://BUCKET/PREFIX` or a directory. */
export async function openBlobStore(location: string, env = process.env): Promise<BlobStore> {
  if (location.startsWith('s3://')) return new S3Blobs(location, env);
  if (/^\w+:\/\//.test(location))
    throw new SluiceError(
      'usage',
      'Large files go to S3 or a directory.',
      'Give --blobs s3://BUCKET/PREFIX or a path.',
    );
  return DirectoryBlobs.open(location);
}

import { SluiceError } from '../../base/errors.js';
import { cannotEncrypt } from '../cannot-encrypt.js';
import type { BlobStore } from './blob-store.js';
import { DirectoryBlobs } from './directory.js';
import { EncryptedCoding } from './encrypted-coding.js';
import { S3Blobs } from './s3.js';

/** `location` is `s3://BUCKET/PREFIX` or a directory. Only a directory takes a `key`, in hex. */
export async function openBlobStore(location: string, env = process.env, key?: string): Promise<BlobStore> {
  // Clients send large files straight to the bucket, so the gateway never has them to encrypt.
  if (location.startsWith('s3://') && key !== undefined) throw cannotEncrypt('S3', 'Give --blobs a directory.');
  if (location.startsWith('s3://')) return new S3Blobs(location, env);
  if (/^\w+:\/\//.test(location))
    throw new SluiceError(
      'usage',
      'Large files go to S3 or a directory.',
      'Give --blobs s3://BUCKET/PREFIX or a path.',
    );
  return DirectoryBlobs.open(location, key === undefined ? undefined : new EncryptedCoding(key));
}

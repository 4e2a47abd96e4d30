import { SluiceError } from '../../base/errors.js';
import { DurableObjectDriver } from '../../storage/durable-object/driver.js';
import { type CloudflareStorage, checkStorage, createFileTables } from '../../storage/durable-object/storage.js';
import type { WorkspaceCore } from '../../workspace/core.js';
import { checkOptions, openPortable, type PortableOptions } from '../../workspace/open-portable.js';

export interface OpenOptions extends Pick<PortableOptions, 'policy' | 'channel' | 'ttl' | 'onApproval'> {
  /** The workspace's name in the audit log. */
  readonly id?: string | undefined;
}

/** The part of opening that needs no waiting. */
export function prepare(storage: CloudflareStorage): void {
  if (typeof Buffer === 'undefined') {
    throw new SluiceError(
      'usage',
      "Sluice needs Node's Buffer: turn on the nodejs_compat flag.",
      'In your Wrangler file: "compatibility_flags": ["nodejs_compat"], with a compatibility_date of 2024-09-23 or later.',
    );
  }
  checkStorage(storage);
  createFileTables(storage);
}

export async function openOn(storage: CloudflareStorage, given: OpenOptions): Promise<WorkspaceCore> {
  const options = { ...given };
  checkOptions(options);
  const driver = await DurableObjectDriver.open(storage);
  return openPortable(driver, { ...options, id: options.id ?? 'default', holders: driver.holders });
}

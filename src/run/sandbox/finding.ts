/** The outcome of one of the doctor's checks. */
export interface Finding {
  name: string;
  ok: boolean;
  detail: string;
  cures: string[];
}

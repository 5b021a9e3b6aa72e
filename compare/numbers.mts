// Figures as the manual writes them, with fewer digits than were measured.

/** To three digits, or to hundreds. */
export const rate = (perSecond: number): string =>
  perSecond.toLocaleString('en-US', { maximumSignificantDigits: perSecond < 100_000 ? 3 : 4 });

export const milliseconds = (value: number): string => `${value.toFixed(value < 10 ? 1 : 0)} ms`;

export const megabytes = (value: number): string => `${Math.round(value)} MB`;

export const percent = (share: number): string => `${Math.round(share * 100)}%`;

type Bound = 'maxLoss' | 'maxLossRise' | 'maxCalibration' | 'maxRateChange';

/** Without a bound, the guard only watches for drift. */
export const canHold = (settings: Partial<Record<Bound, number>> | undefined): boolean =>
  (settings?.maxLoss ?? settings?.maxLossRise ?? settings?.maxCalibration ?? settings?.maxRateChange) !== undefined;

# The influence diagram, on top of the diagnostic network:
#
#   findings → which examination, if any → its result → (the next, and so on) → which treatment
#   treatment and diseases → complications, recurrence and QALYs lost → utility
#
# Utility is minus the expected QALYs lost, less the cost of each examination. An examination's possible results and
# their accuracy come from the model file. A site's file gives only what differs from this one, and may write a bare
# number for a figure.

exchange:
  dollars_per_qaly: {value: 50000, source: assumed}
  qalys_per_msv: {value: 0.0002, source: assumed}
  qalys_per_hour: {value: 0.0005, source: assumed}

examinations:
  ultrasound:
    available: true
    fee_dollars: {value: 114, source: "Medicare physician fee schedule 2026, CPT 76700"}
    dose_msv: {value: 0, source: ACR Appropriateness Criteria}
    delay_hours: {value: 1, source: assumed}
  hida:
    available: true
    fee_dollars: {value: 285, source: "Medicare physician fee schedule 2026, CPT 78226"}
    dose_msv: {value: 3.1, source: "MSD Manual, after Mettler 2008; the top of its range"}
    delay_hours: {value: 4, source: assumed}
  ct:
    available: true
    fee_dollars: {value: 300, source: "Medicare physician fee schedule 2026, CPT 74177"}
    dose_msv: {value: 7.7, source: "MSD Manual, after Mettler 2008"}
    delay_hours: {value: 2, source: assumed}
  mri:  # with MRCP. The paper's network has no MRI finding, so there only a guideline rule chooses it
    available: true
    fee_dollars: {value: 194, source: "Medicare physician fee schedule 2026, CPT 74181"}
    dose_msv: {value: 0, source: ACR Appropriateness Criteria}
    delay_hours: {value: 4, source: assumed}

# A patient gets the outcome of the first condition that holds. `without_cholecystitis` is last, so it stands for none
# of the diseases above it; a disease that the network lacks is absent. `qalys_lost` is against the best treatment for
# that condition, and includes the usual toll of complications and recurrence. The risks come from different
# populations and definitions, so they compare only roughly.
treatments:
  early_cholecystectomy:
    available: true
    with_cholangitis:
      qalys_lost: {value: 0.55, source: assumed}
      complications: {value: 0.5, source: assumed}
      recurrence: {value: 0.3, source: assumed}
    with_cholecystitis_and_choledocholithiasis:
      qalys_lost: {value: 0.08, source: assumed}
      complications: {value: 0.253, source: "Möller 2014, PubMed 25133326, duct stones left in place"}
      recurrence: {value: 0.2, source: assumed}
    with_cholecystitis:
      qalys_lost: {value: 0, source: "de Mestral's cost-utility model: the reference, 4.20 QALYs in 5 years"}
      complications: {value: 0.116, source: "ACDC trial, morbidity at 75 days"}
      recurrence: {value: 0.05, source: "CHOCOLATE trial, recurrent biliary disease in high-risk patients"}
    with_choledocholithiasis:
      qalys_lost: {value: 0.22, source: assumed}
      complications: {value: 0.253, source: "Möller 2014, PubMed 25133326, duct stones left in place"}
      recurrence: {value: 0.2, source: assumed}
    with_gallstones_and_pancreatitis:
      qalys_lost: {value: 0, source: "the reference: van Baal 2012 and ASGE 2019"}
      complications: {value: 0.116, source: "assumed, as with cholecystitis"}
      recurrence: {value: 0, source: "van Baal 2012, no readmission after same-admission surgery"}
    with_biliary_colic:
      qalys_lost: {value: 0.02, source: assumed}
      complications: {value: 0.116, source: "assumed, as with cholecystitis"}
      recurrence: {value: 0.05, source: assumed}
    without_cholecystitis:
      qalys_lost: {value: 0.10, source: assumed}
      complications: {value: 0.116, source: "assumed, as with cholecystitis"}
      recurrence: {value: 0, source: assumed}
  delayed_cholecystectomy:
    available: true
    with_cholangitis:
      qalys_lost: {value: 0.55, source: assumed}
      complications: {value: 0.5, source: assumed}
      recurrence: {value: 0.3, source: assumed}
    with_cholecystitis_and_choledocholithiasis:
      qalys_lost: {value: 0.14, source: assumed}
      complications: {value: 0.35, source: assumed}
      recurrence: {value: 0.3, source: assumed}
    with_cholecystitis:
      qalys_lost: {value: 0.02, source: "de Mestral's cost-utility model: 4.18 against 4.20"}
      complications: {value: 0.313, source: "ACDC trial, morbidity at 75 days"}
      recurrence: {value: 0.14, source: "J Trauma Acute Care Surg 2013, gallstone events in 6 weeks without surgery"}
    with_choledocholithiasis:
      qalys_lost: {value: 0.22, source: assumed}
      complications: {value: 0.253, source: "Möller 2014, PubMed 25133326, duct stones left in place"}
      recurrence: {value: 0.3, source: assumed}
    with_gallstones_and_pancreatitis:
      qalys_lost: {value: 0.05, source: assumed}
      complications: {value: 0.116, source: "assumed, as with cholecystitis"}
      recurrence: {value: 0.18, source: "van Baal 2012, readmission while waiting for surgery"}
    with_biliary_colic:
      qalys_lost: {value: 0, source: assumed}
      complications: {value: 0.116, source: "assumed, as with cholecystitis"}
      recurrence: {value: 0.05, source: assumed}
    without_cholecystitis:
      qalys_lost: {value: 0.10, source: assumed}
      complications: {value: 0.116, source: "assumed, as for early surgery"}
      recurrence: {value: 0, source: assumed}
  drainage:
    available: true
    with_cholangitis:
      qalys_lost: {value: 0.55, source: assumed}
      complications: {value: 0.65, source: assumed}
      recurrence: {value: 0.53, source: assumed}
    with_cholecystitis_and_choledocholithiasis:
      qalys_lost: {value: 0.22, source: assumed}
      complications: {value: 0.65, source: assumed}
      recurrence: {value: 0.53, source: assumed}
    with_cholecystitis:
      qalys_lost: {value: 0.15, source: assumed}
      complications: {value: 0.65, source: "CHOCOLATE trial, major complications in high-risk patients"}
      recurrence: {value: 0.53, source: "CHOCOLATE trial, recurrent biliary disease in high-risk patients"}
    with_choledocholithiasis:
      qalys_lost: {value: 0.3, source: assumed}
      complications: {value: 0.253, source: "Möller 2014, PubMed 25133326, duct stones left in place"}
      recurrence: {value: 0.53, source: assumed}
    with_gallstones_and_pancreatitis:
      qalys_lost: {value: 0.3, source: assumed}
      complications: {value: 0.13, source: assumed}
      recurrence: {value: 0.4, source: assumed}
    with_biliary_colic:
      qalys_lost: {value: 0.14, source: assumed}
      complications: {value: 0.031, source: assumed}
      recurrence: {value: 0.29, source: "assumed, as the gallstone events in a year in J Trauma Acute Care Surg 2013"}
    without_cholecystitis:
      qalys_lost: {value: 0.10, source: assumed}
      complications: {value: 0.031, source: "assumed, as the drain complications in doi:10.1007/s11605-018-4021-5"}
      recurrence: {value: 0, source: assumed}
  observe:
    available: true
    with_cholangitis:
      qalys_lost: {value: 0.5, source: assumed}
      complications: {value: 0.5, source: assumed}
      recurrence: {value: 0.3, source: assumed}
    with_cholecystitis_and_choledocholithiasis:
      qalys_lost: {value: 0.3, source: assumed}
      complications: {value: 0.35, source: assumed}
      recurrence: {value: 0.4, source: assumed}
    with_cholecystitis:
      qalys_lost: {value: 0.21, source: "de Mestral's cost-utility model: 3.99 against 4.20"}
      complications: {value: 0.13, source: "PubMed 27317033, conservative care that failed in the first admission"}
      recurrence: {value: 0.22, source: "PubMed 27317033, long-term recurrence"}
    with_choledocholithiasis:
      qalys_lost: {value: 0.21, source: assumed}
      complications: {value: 0.253, source: "Möller 2014, PubMed 25133326, duct stones left in place"}
      recurrence: {value: 0.3, source: assumed}
    with_gallstones_and_pancreatitis:
      qalys_lost: {value: 0.2, source: assumed}
      complications: {value: 0.13, source: assumed}
      recurrence: {value: 0.4, source: assumed}
    with_biliary_colic:
      qalys_lost: {value: 0.04, source: assumed}
      complications: {value: 0.02, source: assumed}
      recurrence: {value: 0.29, source: "assumed, as the gallstone events in a year in J Trauma Acute Care Surg 2013"}
    without_cholecystitis:
      qalys_lost: {value: 0, source: assumed}
      complications: {value: 0, source: assumed}
      recurrence: {value: 0, source: assumed}
  ercp:  # for duct disease it includes the cholecystectomy that follows
    available: true
    with_cholangitis:
      qalys_lost: {value: 0, source: "the reference: Tokyo 2018 and ASGE 2021"}
      complications: {value: 0.0685, source: "Andriulli 2007, any complication in 16,855 ERCPs"}
      recurrence: {value: 0.05, source: assumed}
    with_choledocholithiasis:
      qalys_lost: {value: 0, source: "the reference: ASGE 2019"}
      complications: {value: 0.0685, source: "Andriulli 2007, any complication in 16,855 ERCPs"}
      recurrence: {value: 0.05, source: assumed}
    with_cholecystitis:
      qalys_lost: {value: 0.29, source: assumed}
      complications: {value: 0.2, source: assumed}
      recurrence: {value: 0.22, source: assumed}
    with_gallstones_and_pancreatitis:
      qalys_lost: {value: 0.25, source: assumed}
      complications: {value: 0.2, source: assumed}
      recurrence: {value: 0.18, source: assumed}
    with_biliary_colic:
      qalys_lost: {value: 0.12, source: assumed}
      complications: {value: 0.0685, source: "Andriulli 2007, any complication in 16,855 ERCPs"}
      recurrence: {value: 0.29, source: "assumed, as the gallstone events in a year in J Trauma Acute Care Surg 2013"}
    without_cholecystitis:
      qalys_lost: {value: 0.08, source: assumed}
      complications: {value: 0.0685, source: "Andriulli 2007, any complication in 16,855 ERCPs"}
      recurrence: {value: 0, source: assumed}

# Further QALYs lost for each event, for a patient who would mind it more than most.
aversions:
  complication: {value: 0, source: assumed}
  recurrence: {value: 0, source: assumed}

# Read by the guideline rules and the warnings.
cutoffs:
  childbearing_under_years: {value: 55, source: assumed}
  hypothermia_under_celsius: {value: 36, source: assumed}
  leukopenia_under: {value: 4, source: assumed}
  other_diagnosis_over: {value: 0.5, source: assumed}

# Each disease's prevalence among the site's patients with acute abdominal pain, such as `gallstones: 0.25`.
priors: {}
